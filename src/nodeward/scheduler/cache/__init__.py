"""What the state is made of: arrays by node, and indexes of labels, pods and volume claims."""
