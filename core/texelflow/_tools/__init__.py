"""What watches kernels or stores them: compare, profile and case files."""
