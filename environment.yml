# Everything bitgauge needs to build, test, lint and benchmark. `./dev` creates it.
name: bitgauge
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=14
  - cmake
  - ninja
  - ccache
  - pkg-config
  # C++ libraries
  - libhwy=1.4
  - openblas
  - dlpack
  - fmt
  - cli11
  - nlohmann_json
  - indicators
  - libjpeg-turbo
  - libpng
  - libtiff
  - libwebp-base
  - giflib
  - libzip
  - libiconv
  - libutf8proc
  - libsndfile
  - mpg123
  - soxr
  - zlib
  - libonnx=1.22
  - onnxruntime-cpp=1.24.2=*cpu*
  - llvmdev=22
  - zstd
  - libxml2-devel
  - openmpi
  # Python package
  - python=3.11
  - pip
  - nanobind
  - scikit-build-core
  # Tests, peers and example models
  - gtest
  - pytest
  - hypothesis
  - pytorch-cpu=2.13
  - torchvision
  - timm=1.0
  - transformers=5
  - onnx
  - onnxruntime=1.24.2=*cpu*
  - scikit-image
  - tifffile
  - pysoundfile
  # Linters
  - clang-tools=22
  - clang-22  # the headers that clang-tidy needs
  - ruff=0.16
  - mypy=2.3
  - pip:
      - torchao==0.18.*
      - onnxscript==0.7.*
      - expecttest  # PyTorch's own test samples import it
