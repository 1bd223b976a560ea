"""Speed and memory, each as a ratio beside a peer in the same run. All inputs are synthetic
unless a benchmark says otherwise. See docs/benchmarks.md."""
