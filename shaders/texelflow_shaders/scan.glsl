// Running totals under COMBINE. Blocks are totalled, those totals are scanned in the same way, and
// each block then starts from the total of the ones before it, which it finds in `carries`.

T scan_lanes_in_order(T texel) { return REVERSE == 1 ? texel.wzyx : texel; }

T scan_texel(ivec3 at) { return select(live_lanes(at.z, x_shape.z), x(at), T(identity)); }

S combined_lanes(T texel) {
    texel = COMBINE(texel, texel.zwxy);
    return COMBINE(texel, texel.yxwz).x;
}

// Along packed columns a block is a texel, so each lane here is the total of one.
T texel_totals(ivec3 at) {
    T totals;
    EACH_LANES(i, totals[i] = combined_lanes(scan_texel(ivec3(at.xy, at.z * LANES + i)));)
    return totals;
}

S carry_from_totals(ivec3 at) { return carries_value(at); }

S carry_from_texels(ivec3 at) {
    ivec2 texels = REVERSE == 1 ? ivec2(at.z + 1, out_grid.z) : ivec2(0, at.z);
    T total = T(identity);
    for (int i = texels.x; i < texels.y; i++) total = COMBINE(total, scan_texel(ivec3(at.xy, i)));
    return combined_lanes(total);
}

T scan_columns(ivec3 at) {
    T run = scan_lanes_in_order(scan_texel(at));
    run = select(bvec4(exclusive), T(identity, run.xyz), run);
    run = COMBINE(run, T(identity, run.xyz));
    run = COMBINE(run, T(identity, identity, run.xy));
    return scan_lanes_in_order(COMBINE(T(CARRY(at)), run));
}

T scan_row(ivec3 at, int row) {
    return select(bvec4(row < x_shape.y), x(ivec3(at.x, row, at.z)), T(identity));
}

T row_block_totals(ivec3 at) {
    T total = T(identity);
    EACH_BLOCK(i, total = COMBINE(total, scan_row(at, at.y * BLOCK + i));)
    return total;
}

// A fragment runs through its whole block, and keeps the rows of its tile.
void scan_rows(ivec3 at, out T tile[TILE]) {
    int block = int(uint(at.y) / uint(BLOCK));
    T total = select(bvec4(x_shape.y > BLOCK), carries(ivec3(at.x, block, at.z)), T(identity));
    EACH_TILE(r, tile[r] = total;)
    EACH_BLOCK(turn,
        const int i = REVERSE == 1 ? BLOCK - 1 - turn : turn;
        T before = total;
        total = COMBINE(total, scan_row(at, block * BLOCK + i));
        bool kept = TILE == BLOCK || block * BLOCK + (i & -TILE) == at.y;
        if (kept) tile[i & (TILE - 1)] = select(bvec4(exclusive), before, total);
    )
}

// Roughly log2 |x|, and 0 for the factors that no power of two changes.
vec4 binary_magnitude(vec4 x) {
    bvec4 ordinary = both(is_finite(x), greaterThan(magnitude_bits(x), ivec4(0x7fffff)));
    return log2(select(ordinary, abs(x), vec4(1)));
}

ivec4 nearest_exponent(vec4 magnitude) { return ivec4(floor(clamp(magnitude, -1e9, 1e9) + 0.5)); }

vec4 scaled_by_exponent(vec4 x, ivec4 n) { return times_two_to(x, clamp(n, -252, 254)); }
