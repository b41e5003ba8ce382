// The functions of fetch.glsl for a quantised weight, which is widened as it is read. A start is
// (texel, row), with the rows counted on through the planes.

ivec2 ${x}_start(ivec2 at) { return ivec2(0, at.x * ${words}_grid.x + at.y); }

ivec2 ${x}_below(ivec2 start, int rows) { return ivec2(start.x, start.y + rows); }

// The texel k rows on, whose codes must lie in the same word.
vec4 ${x}_widened(ivec2 start, int k) {
    int word = (start.y >> $word_shift) * ${words}_grid.z + start.x;
    int shift = ((start.y & ((1 << $word_shift) - 1)) + k) * $bits;
    ivec4 codes = (${words}_at(ivec2(word, 0)) >> shift) & ((1 << $bits) - 1);
    int row = $whole_columns ? 0 : (start.y + ($along_rows ? k : 0)) >> $row_shift;
    int group = row * ${x}_groups.y + (start.x >> $texel_shift);
    int pair = ${x}_groups.x + 2 * ($along_rows ? group >> LANE_BITS : group);
    ivec4 scales = ${words}_at(ivec2(pair, 0)), zeros = ${words}_at(ivec2(pair + 1, 0));
    if ($along_rows && LANES == 4) {
        scales = ivec4(lane(scales, group & 3));
        zeros = ivec4(lane(zeros, group & 3));
    }
    return vec4(codes - zeros) * intBitsToFloat(scales);
}

vec4 ${x}_at(ivec2 start) { return ${x}_widened(start, 0); }

ivec3 ${x}_walk(ivec2 start) { return ivec3(start, 0); }

vec4 ${x}_along(ivec3 walk, int texel) { return ${x}_at(ivec2(walk.x + texel, walk.y)); }

vec4 ${x}_of_block(ivec2 first, int k, bool real) {
    vec4 found = $whole_blocks ? ${x}_widened(first, k) : ${x}_at(${x}_below(first, k));
    return select(bvec4(real), found, vec4(0));
}

vec4 ${x}_or_zero(ivec2 start, bool real) { return ${x}_of_block(start, 0, real); }

vec4 $x(ivec3 at) { return ${x}_at(${x}_start(at.xy) + ivec2(at.z, 0)); }
