"""Random programs of several kernels: drawn, bounded by the references, judged and shrunk."""
