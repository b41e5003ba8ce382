// The position and layer at which (plane, row) of a stored tensor starts. llvmpipe moves nothing out
// of a loop, so one that walks along a row takes this first.
ivec2 ${x}_start(ivec2 at) {
    int row = at.x * ${x}_grid.x + at.y;
    return ivec2((row >> ${x}_grid.y) * ${x}_grid.z, row & ${x}_grid.w);
}

// The same texel of the row that lies this many further on, padding rows included.
ivec2 ${x}_below(ivec2 start, int rows) {
    int row = start.y + rows;
    return ivec2(start.x + (row >> ${x}_grid.y) * ${x}_grid.z, row & ${x}_grid.w);
}

$T ${x}_placed(ivec2 place, int layer) {
#if SAMPLED
    $T found = $T(textureLod(${x}_texture, vec3((vec2(place) + 0.5) * ${x}_scale, layer), 0.0));
#else
    $T found = $T(texelFetch(${x}_texture, ivec3(place, layer), 0));
#endif
    return LANES == 4 ? found : $T(found.x, 0, 0, 0);
}

// A start, in the form that is cheapest to step on from. With WRAPS that is the bits of the sampler's
// coordinates: the sampler then folds the position, since a texture repeats across. The point lies
// half a texel's share of the width inside its row, or more, which only a narrow texture makes safe.
ivec3 ${x}_walk(ivec2 start) {
#if WRAPS
    return floatBitsToInt(vec3((float(start.x) + 0.5) * ${x}_step, start.y));
#else
    return ivec3(start, 0);
#endif
}

$T ${x}_along(ivec3 walk, int texel) {
#if WRAPS
    vec3 point = intBitsToFloat(walk);
    point.xy += float(texel) * ${x}_step;
    $T found = $T(textureLod(${x}_texture, point, 0.0));
    return LANES == 4 ? found : $T(found.x, 0, 0, 0);
#else
    int index = walk.x + texel;
    return ${x}_placed(ivec2(index & ${x}_fold.x, index >> ${x}_fold.y), walk.y);
#endif
}

$T ${x}_at(ivec2 start) { return ${x}_along(${x}_walk(start), 0); }

// Zeros unless it is `real`. They come from the texture's last texel, for one selection and not four.
$T ${x}_or_zero(ivec2 start, bool real) {
    return ${x}_at(ivec2(real ? start.x : ${x}_fold.z, start.y));
}

// The same for row k of a block: LANES rows, whose first is a multiple of that in its plane.
$T ${x}_of_block(ivec2 first, int k, bool real) { return ${x}_or_zero(${x}_below(first, k), real); }

// The texel at (plane, row, texel). Outside the tensor it is unspecified.
$T $x(ivec3 at) { return ${x}_at(${x}_start(at.xy) + ivec2(at.z, 0)); }
