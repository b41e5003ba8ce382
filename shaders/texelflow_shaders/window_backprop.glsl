// Sliding windows seen from the input. A place is a window's position in the output.
// On each axis, the stride or the dilation must be 1.

// The input cell at a position. Leaves the batch number in at.x.
ivec3 take_cell(inout ivec3 at) {
    int y = take_digit(at.x, input_size.y), z = take_digit(at.x, input_size.x);
    return ivec3(z, y, at.y);
}

bool within(ivec3 cell, ivec3 size) { return all(lessThan(uvec3(cell), uvec3(size))); }
int cell_number(ivec3 cell, ivec3 size) { return (cell.x * size.y + cell.y) * size.z + cell.z; }

// (plane, row, texel) of a cell in a batch of volumes of this size.
ivec3 cell_position(int batch, ivec3 cell, int texel, ivec3 size) {
    return ivec3((batch * size.x + cell.x) * size.y + cell.y, cell.z, texel);
}

ivec3 quotients(ivec3 n, ivec3 d) {
    return ivec3(quotient(n.x, d.x), quotient(n.y, d.y), quotient(n.z, d.z));
}
ivec3 in_dilations(ivec3 n) { return DILATED == 1 ? quotients(n, dilations) : n; }

// How many windows hold a cell, on each axis. The j-th of them lies at place - j * dilations, and
// meets the cell at tap + j * strides. With `width` cells a stride apart, it counts for them all:
// the r-th has its windows r places further along the width, where they may lie outside.
ivec3 windows_over(ivec3 cell, int width, out ivec3 tap, out ivec3 place) {
    place = quotients(cell + before, strides);
    tap = cell + before - place * strides;
    ivec3 count = most_taps - ivec3(greaterThanEqual(tap + (most_taps - 1) * strides, window_size));
    ivec3 past_end = in_dilations(max(place - output_size + dilations, 0));
    count = min(count, in_dilations(place + ivec3(0, 0, width - 1)) + 1) - past_end;
    tap += past_end * strides;
    place -= past_end * dilations;
    return max(count, 0);
}
