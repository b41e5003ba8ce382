// Convolves x with the filter b, for a tile of pixels along the width.
//
// A step takes TAPS neighbouring taps at once. The tile's windows overlap there, so SPAN pixels
// serve them all: output r at tap t reads pixel r * STRIDE + t, and pixels lie `spacing` apart.
// `bases` counts the window's depth, height and groups of taps, and the input's texels. Where
// WHOLE_WIDTH says that there is one group, which pixels are padding is the same in every step.
void conv(ivec3 at, out T tile[TILE]) {
    ivec2 steps = take_part(at, parts);
    ivec3 corner = take_corner(at);
    ivec4 counted = ivec4(bases.xy, WHOLE_WIDTH == 1 ? 1 : bases.z, DEPTHWISE == 1 ? 1 : bases.w);
    ivec4 tap = IN_PARTS == 1 ? counter_at(steps.x, counted) : ivec4(0);
    int apart = TAPS > 1 ? 1 : spacing;
    int first_plane = (at.x * input_size.x + corner.x) * input_size.y + corner.y;
    bool real[SPAN];
    EACH_SPAN(j, real[j] = in_range(corner.z + j * apart, input_size.z);)
    EACH_TILE(r, tile[r] = T(0);)
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 offset = tap.xyz * dilations * ivec3(1, 1, WHOLE_WIDTH == 1 ? 0 : TAPS);
        ivec3 cell = corner + offset;
        int texel = DEPTHWISE == 1 ? at.z : tap.w;
        int first_tap = ((tap.x * counted.y + tap.y) * counted.z + tap.z) * TAPS;
        int plane = first_plane + (offset.x * input_size.y + offset.y);
        bool inside = all(lessThan(uvec2(cell.xy), uvec2(input_size.xy)));
        ivec2 first = x_start(ivec2(plane, cell.z)) + ivec2(texel, 0);
        T pixels[SPAN];
        EACH_SPAN(j, if (WHOLE_WIDTH == 0) real[j] = in_range(cell.z + j * apart, input_size.z);)
#if DEPTHWISE || STRIDE == 1
        EACH_SPAN(j, pixels[j] = x_or_zero(x_below(first, j * apart), inside && real[j]);)
#endif
#if DEPTHWISE
        T weights[TAPS];
        EACH_TAPS(t, weights[t] = b(ivec3(0, first_tap + t, texel));)
        EACH_TILE(r, EACH_TAPS(t, tile[r] += pixels[r * STRIDE + t] * weights[t];))
#elif STRIDE == 1
        EACH_TAPS(t,
            T block[LANES];
            fetch_block(blocks_at(first_tap + t, at.z), texel, block);
            EACH_TILE(r, tile[r] = add_product(tile[r], pixels[r + t], block);)
        )
#else
        // So many pixels fit in Intel's registers only if each is fetched for its first tap.
        EACH_TAPS(t,
            T block[LANES];
            fetch_block(blocks_at(first_tap + t, at.z), texel, block);
            EACH_TILE(r,
                const int j = r * STRIDE + t;
                bool unseen = t < STRIDE || r == TILE - 1;
                if (unseen) pixels[j] = x_or_zero(x_below(first, j), inside && real[j]);
            )
            EACH_TILE(r, tile[r] = add_product(tile[r], pixels[r * STRIDE + t], block);)
        )
#endif
        tap = counted_on(tap, counted);
    }
}
