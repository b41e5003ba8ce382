uniform ivec4 arguments[$arguments];
flat out ivec4 passed[$passed];

// The viewport's corners, as a strip of two triangles.
void main() {
    for (int i = 0; i < $passed; i++) passed[i] = arguments[i];
    gl_Position = vec4(vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0 - 1.0, 0.0, 1.0);
}
