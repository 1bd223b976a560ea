"""Live repair on Kubernetes: the back ends of agent and controller. Plain API calls are in `kubeapi`."""
