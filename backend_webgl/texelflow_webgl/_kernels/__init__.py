"""GPU kernels, one module per family. Each pairs with the `.glsl` file of the same name."""
