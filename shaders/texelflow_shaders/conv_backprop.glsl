// The gradient for a tile of pixels that lie a stride apart, so that all meet the same taps of the
// filter b and no step multiplies zeros. Each of a row's `phases` has a plane of its own.
//
// With TAPS above 1, a step takes the filter's whole width, and SPAN pixels of dy serve all taps.
void conv_backprop_input(ivec3 at, out T tile[TILE]) {
    ivec2 steps = take_part(at, parts);
    int phase = take_digit(at.x, phases);
    ivec3 cell = take_cell(at), first_tap, first_place;
    cell.z = cell.z * strides.z + phase;
    ivec4 bases = ivec4(windows_over(cell, TILE, first_tap, first_place), inner_texels);
    if (TAPS > 1) {
        bases.z = 1;
        first_tap.z = 0;
        first_place.z = cell.z + before.z - (TAPS - 1);
    }
    steps.y = min(steps.y, bases.x * bases.y * bases.z * bases.w);
    ivec4 turn = counter_at(steps.x, max(bases, 1));
    EACH_TILE(r, tile[r] = T(0);)
    for (int i = steps.x; i < steps.y; i++) {
        int tap = cell_number(first_tap + turn.xyz * strides, window_size);
        int texel = DEPTHWISE == 1 ? at.z : turn.w;
        ivec3 from = cell_position(at.x, first_place - turn.xyz * dilations, texel, output_size);
        T pixels[SPAN];
        EACH_SPAN(j, pixels[j] = dy(from + ivec3(0, j, 0));)
#if DEPTHWISE
        EACH_TAPS(t,
            T weights = b(ivec3(0, tap + t, texel));
            EACH_TILE(r,
                const int j = r + TAPS - 1 - t;
                bvec4 real = bvec4(in_range(from.y + j, output_size.z));
                tile[r] = select(real, tile[r] + pixels[j] * weights, tile[r]);
            )
        )
#else
        EACH_TAPS(t,
            T block[LANES];
            fetch_transposed_block(transposed_blocks_at(tap + t, at.z), texel, block);
            EACH_TILE(r,
                const int j = r + TAPS - 1 - t;
                bvec4 real = bvec4(in_range(from.y + j, output_size.z));
                tile[r] = select(real, add_product(tile[r], pixels[j], block), tile[r]);
            )
        )
#endif
        turn = counted_on(turn, bases);
    }
}

// Deals the rows of `phases` neighbouring planes out into one.
T interleave_phases(ivec3 at) {
    int phase = take_digit(at.y, phases);
    return x(ivec3(at.x * phases + phase, at.yz));
}

// The filter's gradient as (taps, input channels, output channels), for a tile of input channels.
// `bases` counts the batch, and the depth, height and runs of RUN pixels of dy.
void conv_backprop_filter(ivec3 at, out T tile[TILE]) {
    ivec2 steps = take_part(at, parts);
    ivec3 offset = counter_at(at.x, ivec4(1, window_size)).yzw * dilations - before;
    ivec4 turn = counter_at(steps.x, bases);
    int texel = at.y >> LANE_BITS;
    EACH_TILE(r, tile[r] = T(0);)
    for (int i = steps.x; i < steps.y; i++) {
        EACH_RUN(j,
            ivec3 place = ivec3(turn.yz, turn.w * RUN + j);
            ivec3 cell = place * strides + offset;
            bvec4 real = bvec4(place.z < output_size.z);
            T change = select(real, dy(cell_position(turn.x, place, at.z, output_size)), T(0));
            T pixel;
            EACH_TILE(r,
                const int k = r & (LANES - 1);
                if (k == 0) pixel = cell_or(turn.x, cell, texel + (r >> LANE_BITS), T(0));
                if (k == 0) pixel = select(real, pixel, T(0));
                tile[r] += (TILE < LANES ? lane(pixel, (at.y + r) & 3) : pixel[k]) * change;
            )
        )
        turn = counted_on(turn, bases);
    }
}

// For each window, the channels of all of its taps along the width, side by side.
T taps_as_channels(ivec3 at) {
    ivec4 taps = columns_of(at.z), channels = take_digit(taps, x_shape.z);
    ivec4 rows = at.y * stride + taps * dilation - before;
    return select(in_range(rows, x_shape.y), x_gather(ivec4(at.x), rows, channels), T(0));
}

// The filter's gradient as (height, width, channels), for a tile of taps along the width.
// The j-th pixel of a run meets pixel j * STRIDE + r at tap r, so SPAN pixels serve the whole run.
void depthwise_backprop_filter(ivec3 at, out T tile[TILE]) {
    ivec2 steps = take_part(at, parts);
    ivec3 offset = ivec3(0, at.xy) * dilations - before;
    ivec4 turn = counter_at(steps.x, bases);
    EACH_TILE(r, tile[r] = T(0);)
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 place = ivec3(turn.yz, turn.w * RUN), cell = place * strides + offset;
        T pixels[SPAN];
        EACH_SPAN(j, pixels[j] = cell_or(turn.x, cell + ivec3(0, 0, j * dilations.z), at.z, T(0));)
        EACH_RUN(j,
            T change = dy(cell_position(turn.x, place + ivec3(0, 0, j), at.z, output_size));
            bvec4 real = bvec4(place.z + j < output_size.z);
            EACH_TILE(r, tile[r] = select(real, tile[r] + pixels[j * STRIDE + r] * change, tile[r]);)
        )
        turn = counted_on(turn, bases);
    }
}
