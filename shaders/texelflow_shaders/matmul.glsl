// Fetches are the cost of a product, so each block of the right factor serves a whole tile of rows.

// Where the blocks of b for a texel of the output start.
ivec2 blocks_at(int plane, int texel) { return b_start(ivec2(plane, 0)) + ivec2(texel, 0); }
ivec2 transposed_blocks_at(int plane, int texel) { return b_start(ivec2(plane, texel * LANES)); }

// The rows of b that meet the lanes of the left factor's texel `inner`; zeros past its last row.
void fetch_block(ivec2 start, int inner, out T block[LANES]) {
    ivec2 first = b_below(start, inner * LANES);
    EACH_LANES(k, block[k] = b_of_block(first, k, k == 0 || inner * LANES + k < b_shape.y);)
}

// The same for a b that is stored transposed.
void fetch_transposed_block(ivec2 start, int inner, out T block[LANES]) {
    EACH_LANES(k, block[k] = T(0);)
    EACH_LANES(j,
        T column = b_at(b_below(start, j) + ivec2(inner, 0));
        block[0][j] = column.x;
        block[LANES / 4][j] = column[LANES / 4];
        block[LANES / 2][j] = column[LANES / 2];
        block[LANES - 1][j] = column[LANES - 1];
    )
}

T add_product(T sum, T left, T block[LANES]) {
    EACH_LANES(k, sum += left[k] * block[k];)
    return sum;
}

// `batched` says for a and b whether they have a plane for each of the output's, or only one.
// Rows are counted on through a's planes, which the output may have joined into one.
void matmul(ivec3 at, out T tile[TILE]) {
    ivec2 steps = take_part(at, parts), planes = at.x * batched;
    ivec3 walks[TILE];
    ivec2 blocks = BLOCKS_AT(planes.y, at.z);
    ivec3 row = ivec3(planes.x * out_shape.y + at.y, 0, 0);
    row.y = take_axis(row.x, a_shape.y);
    EACH_TILE(r,
        tile[r] = T(0);
        walks[r] = a_walk(a_start(row.xy));
        row = next_row(row, a_shape.y);
    )
    for (int i = steps.x; i < steps.y; i++) {
        T block[LANES];
        FETCH_BLOCK(blocks, i, block);
#if SAMPLED
        // On a CPU, work that waits for one fetch holds up the next. A GPU would lack registers.
        T left[TILE];
        EACH_TILE(r, left[r] = a_along(walks[r], i);)
        EACH_TILE(r, tile[r] = add_product(tile[r], left[r], block);)
#else
        EACH_TILE(r, tile[r] = add_product(tile[r], a_along(walks[r], i), block);)
#endif
    }
}
