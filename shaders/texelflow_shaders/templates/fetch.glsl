// The texel at (plane, row, texel) of a stored tensor. Outside the tensor it is unspecified.
$T $x(ivec3 at) {
    int index = (at.x * ${x}_grid.x + (at.y >> ${x}_grid.y)) * ${x}_grid.z + at.z;
    vec2 place = vec2(index & ${x}_fold.x, index >> ${x}_fold.y) + 0.5;
    // Sampling texel centres is exact, and faster than texelFetch on llvmpipe.
    $T texel = textureLod(${x}_texture, vec3(place * ${x}_scale, at.y & ${x}_grid.w), 0.0);
    return LANES == 4 ? texel : $T(texel.x, 0, 0, 0);
}
