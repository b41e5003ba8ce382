// The position and layer at which (plane, row) of a stored tensor starts. llvmpipe moves nothing out
// of a loop, so one that walks along a row takes this first.
ivec2 ${x}_start(ivec2 at) {
    int row = at.x * ${x}_grid.x + at.y;
    return ivec2((row >> ${x}_grid.y) * ${x}_grid.z, row & ${x}_grid.w);
}

$T ${x}_along(ivec2 start, int texel) {
    int index = start.x + texel;
    ivec2 place = ivec2(index & ${x}_fold.x, index >> ${x}_fold.y);
#if SAMPLED
    $T found = textureLod(${x}_texture, vec3((vec2(place) + 0.5) * ${x}_scale, start.y), 0.0);
#else
    $T found = texelFetch(${x}_texture, ivec3(place, start.y), 0);
#endif
    return LANES == 4 ? found : $T(found.x, 0, 0, 0);
}

// The texel at (plane, row, texel). Outside the tensor it is unspecified.
$T $x(ivec3 at) { return ${x}_along(${x}_start(at.xy), at.z); }
