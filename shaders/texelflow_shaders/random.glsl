// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).

// The four words from this position of a stream on. They straddle two counters, which run side by
// side: `even` holds words 0 and 2 of each, and `odd` words 1 and 3.
uvec4 philox_words(int position, int which_stream, uvec2 key) {
    uvec4 multipliers = uvec2(0xD2511F53u, 0xCD9E8D57u).xyxy;
    uvec4 even = uvec4(position >> 2, 0, (position >> 2) + 1, 0);
    uvec4 odd = uvec4(which_stream, 0, which_stream, 0);
    for (int i = 0; i < 10; i++) {
        uvec4 low = even * multipliers;
        even = upper_product(even, multipliers).yxwz ^ odd ^ key.xyxy;
        odd = low.yxwz;
        key += uvec2(0x9E3779B9u, 0xBB67AE85u);
    }
    bool by_two = (position & 2) != 0;
    uvec4 firsts = by_two ? even.yzww : even, seconds = by_two ? odd.yzww : odd;
    if ((position & 1) == 0) return uvec4(firsts.x, seconds.x, firsts.y, seconds.y);
    return uvec4(seconds.x, firsts.y, seconds.y, firsts.z);
}

T random_uniform(ivec3 at) {
    int position = (at.x * out_shape.y + at.y) * out_shape.z + at.z * LANES;
    uvec2 key = uvec2(seed_value(ivec3(0, 0, 0)), seed_value(ivec3(0, 0, 1)));
    uvec4 words = philox_words(position, stream, key);
    return FRACTION == 1 ? T(vec4(ivec4(words >> 8)) * two_to(ivec4(-24))) : T(words);
}
