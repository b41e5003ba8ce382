#if $passed
uniform ivec4 arguments[$arguments];
flat out ivec4 passed[$passed];
#endif

// The viewport's corners, as a strip of two triangles.
void main() {
#if $passed
    for (int i = 0; i < $passed && true; i++) passed[i] = arguments[i];
#endif
    gl_Position = vec4(vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0 - 1.0, 0.0, 1.0);
}
