"""A real kubeadm cluster in containers, for tests, the demo and benchmarks. See docs/lab.md."""
