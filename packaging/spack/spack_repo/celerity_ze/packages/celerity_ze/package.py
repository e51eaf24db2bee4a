from pathlib import Path

from spack_repo.builtin.build_systems.cmake import CMakePackage

from spack.package import depends_on, license, requires, version


class CelerityZe(CMakePackage):
    """Celerity's Level Zero backend: asynchronous 1D, 2D and 3D copies on Intel GPUs."""

    homepage = "https://celerity.github.io"
    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cmake@3.20:", type="build")
    depends_on("rust@1.88:", type="build")
    depends_on("oneapi-level-zero", type="run")

    def cmake_args(self) -> list[str]:
        return [
            self.define("BUILD_TESTING", False),
            self.define("CELERITY_ZE_CARGO", self.spec["rust"].prefix.bin.cargo),
            self.define("CELERITY_ZE_BUILD_EMULATOR", False),
        ]
