// Sliding windows over (depth, height, width). An image is a volume of depth 1.

// The first input cell of the window at an output position. Leaves the batch number in at.x.
ivec3 take_corner(inout ivec3 at) {
    int y = take_axis(at.x, output_size.y), z = take_axis(at.x, output_size.x);
    return ivec3(z, y, at.y) * strides - before;
}

// A texel of a cell of x, or `padding` outside the volume.
T cell_or(int batch, ivec3 cell, int texel, T padding) {
    int plane = (batch * input_size.x + cell.x) * input_size.y + cell.y;
    bool inside = all(lessThan(uvec3(cell), uvec3(input_size)));
    return select(bvec4(inside), x(ivec3(plane, cell.z, texel)), padding);
}
