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

// With WRAPS the sampler folds the position, since a texture repeats across. The point then lies at
// least half a texel's share of the width inside its row, which only a narrow texture makes safe.
$T ${x}_along(ivec2 start, int texel) {
    int index = start.x + texel;
#if WRAPS
    $T found = $T(textureLod(${x}_texture, vec3((float(index) + 0.5) * ${x}_step, start.y), 0.0));
    return LANES == 4 ? found : $T(found.x, 0, 0, 0);
#else
    return ${x}_placed(ivec2(index & ${x}_fold.x, index >> ${x}_fold.y), start.y);
#endif
}

// Zeros unless it is `real`. They come from the texture's last texel, for one selection and not four.
$T ${x}_or_zero(ivec2 start, bool real) {
    return ${x}_along(ivec2(real ? start.x : ${x}_fold.z, start.y), 0);
}

// The texel at (plane, row, texel). Outside the tensor it is unspecified.
$T $x(ivec3 at) { return ${x}_along(${x}_start(at.xy), at.z); }
