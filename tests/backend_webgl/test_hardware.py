import pytest

from texelflow_webgl._ir.hardware import recognised

ATI, NVIDIA, MICROSOFT = "ATI Technologies Inc.", "NVIDIA Corporation", "Microsoft Corporation"
DEVICES = {
    ("amd", "discrete"): [
        ("AMD", "AMD Radeon RX 6800 (radeonsi, navi21, ACO, DRM 3.49, 6.1.0)"),
        ("AMD", "AMD Radeon Graphics (radeonsi, navi31, LLVM 17.0.6, DRM 3.54, 6.6.8)"),
        ("AMD", "AMD Radeon Graphics (radeonsi, gfx1201, LLVM 19.1.7, DRM 3.61, 6.13.5)"),
        ("AMD", "AMD Radeon RX Vega (vega10, LLVM 15.0.7, DRM 3.49, 6.2.0)"),
        ("X.Org", "Radeon RX 580 Series (POLARIS10, DRM 3.35.0, 5.4.0, LLVM 10.0.0)"),
        ("X.Org", "AMD CEDAR (DRM 2.50.0 / 5.4.0, LLVM 10.0.0)"),
        (ATI, "AMD Radeon RX 7900 XTX"),
        (ATI, "AMD Radeon RX 6700S"),
        (ATI, "AMD Radeon(TM) RX 6500M"),
        (ATI, "Radeon RX Vega"),
        (ATI, "Radeon RX Vega M GH Graphics"),
        (ATI, "AMD Radeon R7 200 Series"),
        (ATI, "AMD Radeon Pro 5500M OpenGL Engine"),
        (ATI, "AMD Radeon Pro Vega 20 OpenGL Engine"),
        (MICROSOFT, "D3D12 (AMD Radeon RX 6600)"),
        ("Mesa", "zink Vulkan 1.3(AMD Radeon RX 6700 XT (RADV NAVI22) (MESA_RADV))"),
    ],
    ("amd", "integrated"): [
        ("AMD", "AMD Radeon Graphics (radeonsi, renoir, ACO, DRM 3.49, 6.1.0)"),
        ("AMD", "RENOIR (renoir, LLVM 15.0.7, DRM 3.47, 5.19.0)"),
        ("AMD", "AMD Radeon Vega 8 Graphics (raven, LLVM 15.0.6, DRM 3.49, 6.1.0)"),
        ("AMD", "AMD Radeon 780M (radeonsi, gfx1103_r1, LLVM 17.0.6, DRM 3.57, 6.8.0)"),
        ("AMD", "AMD Custom GPU 0405 (vangogh, LLVM 15.0.7, DRM 3.54, 6.1.52)"),
        ("X.Org", "AMD KABINI (DRM 2.50.0, 5.4.0, LLVM 10.0.0)"),
        (ATI, "AMD Radeon(TM) Graphics"),
        (ATI, "AMD Radeon (TM) Graphics"),
        (ATI, "AMD Radeon(TM) Vega 8 Graphics"),
        (ATI, "AMD Radeon(TM) RX Vega 11 Graphics"),
        (ATI, "AMD Radeon(TM) R5 Graphics"),
        (ATI, "AMD Radeon 780M Graphics"),
        (ATI, "AMD Radeon(TM) 8060S Graphics"),
        (ATI, "AMD Radeon HD 7660D"),
        (MICROSOFT, "D3D12 (AMD Radeon(TM) Graphics)"),
    ],
    ("intel", "discrete"): [
        ("Intel", "Mesa Intel(R) Arc(tm) A770 Graphics (DG2)"),
        ("Intel", "Mesa Intel(R) Graphics (BMG G21)"),
        ("Intel", "Intel(R) Arc(TM) A370M Graphics"),
        ("Intel", "Intel(R) Arc(TM) B580 Graphics"),
        ("Intel", "Intel(R) Arc(TM) Pro A60 Graphics"),
        ("Intel", "Intel(R) Iris(R) Xe MAX Graphics"),
    ],
    ("intel", "integrated"): [
        ("Intel", "Mesa Intel(R) Iris(R) Xe Graphics (TGL GT2)"),
        ("Intel", "Mesa Intel(R) UHD Graphics 620 (KBL GT2)"),
        ("Intel", "Mesa Intel(R) Arc(tm) Graphics (MTL)"),
        ("Intel Open Source Technology Center", "Mesa DRI Intel(R) Haswell Mobile"),
        ("Intel", "Intel(R) Arc(TM) Graphics"),
        ("Intel", "Intel(R) Arc(TM) 140V GPU (16GB)"),
        ("Intel", "Intel(R) Arc(TM) B390 GPU"),
        ("Intel", "Intel(R) Arc(TM) Pro Graphics"),
        ("Intel Inc.", "Intel(R) Iris(TM) Plus Graphics 655"),
        ("Intel Inc.", "Intel Iris Pro OpenGL Engine"),
        (MICROSOFT, "D3D12 (Intel(R) UHD Graphics 770)"),
    ],
    ("nvidia", "discrete"): [
        (NVIDIA, "NVIDIA GeForce RTX 3060 Laptop GPU/PCIe/SSE2"),
        (NVIDIA, "Quadro P2000/PCIe/SSE2"),
        (NVIDIA, "Tesla T4/PCIe/SSE2"),
        (NVIDIA, "NVIDIA GeForce GT 750M OpenGL Engine"),
        ("Mesa", "NV134"),
        ("Mesa", "NVA3"),
        ("nouveau", "NVE7"),
        (MICROSOFT, "D3D12 (NVIDIA GeForce GTX 1650)"),
        ("Collabora Ltd", "zink (NVIDIA GeForce RTX 2070)"),
    ],
    ("nvidia", "integrated"): [
        (NVIDIA, "NVIDIA Tegra X1 (nvgpu)/integrated"),
        (NVIDIA, "NVIDIA Tegra Orin (nvgpu)/integrated"),
        (NVIDIA, "NVIDIA GeForce 320M OpenGL Engine"),
        ("nouveau", "NV12B"),
    ],
    ("apple", "integrated"): [
        ("Apple", "Apple M2 Max"),
        ("Mesa", "Apple M1 (G13G B1)"),
    ],
    ("other", "integrated"): [
        ("freedreno", "FD690"),
        ("Mesa", "Mali-G610 (Panfrost)"),
        (MICROSOFT, "D3D12 (Qualcomm(R) Adreno(TM) X1-85 GPU)"),
        ("VMware, Inc.", "SVGA3D; build: RELEASE;  LLVM;"),
        ("Imagination Technologies", "PowerVR B-Series BXE-4-32"),
        ("", ""),
    ],
    ("other", "software"): [
        ("Mesa/X.org", "llvmpipe (LLVM 15.0.6, 256 bits)"),
        ("Mesa", "softpipe"),
        ("Mesa", "zink Vulkan 1.3(SwiftShader Device (Subzero) (GOOGLE_SWIFTSHADER))"),
        ("Mesa", "zink Vulkan 1.3(llvmpipe (LLVM 17.0.6, 256 bits) (MESA_LLVMPIPE))"),
        ("Red Hat", "virgl (LLVMPIPE (LLVM 15.0.7, 256 bits))"),
        ("Intel Corporation", "SWR (LLVM 9.0, 256 bits)"),
        (MICROSOFT, "D3D12 (Microsoft Basic Render Driver)"),
        (MICROSOFT, "GDI Generic"),
        ("Apple Inc.", "Apple Software Renderer"),
    ],
}


@pytest.mark.parametrize(
    ("vendor", "renderer", "expected"),
    [(*strings, expected) for expected, devices in DEVICES.items() for strings in devices],
)
def test_a_device_is_recognised_by_its_strings(vendor, renderer, expected):
    assert recognised(vendor, renderer) == expected
