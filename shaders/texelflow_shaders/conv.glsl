// Convolves x with the filter b, for a tile of pixels along the width.
//
// A step takes TAPS neighbouring taps at once. The tile's windows overlap there, so SPAN pixels
// serve them all: output r at tap t reads pixel r * STRIDE + t, and pixels lie `spacing` apart.
// `bases` counts the window's depth, height and groups of taps, and the input's texels.
void conv(ivec3 at, out T tile[TILE]) {
    ivec2 steps = take_part(at, parts);
    ivec3 corner = take_corner(at);
    ivec4 tap = counter_at(steps.x, bases);
    EACH_TILE(r, tile[r] = T(0);)
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 cell = corner + tap.xyz * dilations * ivec3(1, 1, TAPS);
        int texel = DEPTHWISE == 1 ? at.z : tap.w;
        int first_tap = ((tap.x * bases.y + tap.y) * bases.z + tap.z) * TAPS;
        T pixels[SPAN];
        EACH_SPAN(j, pixels[j] = cell_or(at.x, cell + ivec3(0, 0, j * spacing), texel, T(0));)
#if DEPTHWISE
        EACH_TAPS(t,
            T weights = b(ivec3(0, first_tap + t, texel));
            EACH_TILE(r, tile[r] += pixels[r * STRIDE + t] * weights;)
        )
#else
        EACH_TAPS(t,
            T block[LANES];
            fetch_block(first_tap + t, texel, at.z, block);
            EACH_TILE(r, tile[r] = add_product(tile[r], pixels[r * STRIDE + t], block);)
        )
#endif
        tap = counted_on(tap, bases);
    }
}
