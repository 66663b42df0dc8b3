from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="al_jax",
    version="0.3.0",
    description="Semi-supervised active learning for images, in JAX and Flax",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    # configs/ stays at the top of the checkout and installs as al_jax.configs.
    packages=[
        *find_packages(include=["al_jax", "al_jax.*"]),
        "al_jax.configs",
        "al_jax.configs.papers",
    ],
    package_dir={"al_jax.configs": "configs"},
    package_data={
        "al_jax": ["py.typed"],
        "al_jax.web": ["static/*"],
        "al_jax.report": ["templates/*"],
    },
    install_requires=[
        "absl-py>=2.1",
        "etils[epath]>=1.12",
        "filelock>=3.16",
        "flask>=3.1",
        "flax>=0.12.8",
        "huggingface_hub>=1.0",
        "imagecodecs>=2024.9",
        "jax>=0.10.2",
        "jinja2>=3.1",
        "matplotlib>=3.9",
        "ml_collections>=1.1",
        "numpy>=2.2",
        "optax>=0.2.6",
        "orbax-checkpoint>=0.12",
        "pillow>=11.3",
        "safetensors>=0.5",
        "scikit-learn>=1.6",
        "scipy>=1.13",
        "tensorboardX>=2.6.4",
        "tensorflow-datasets>=4.9.9",
        "threadpoolctl>=3.5",
        "tifffile>=2024.9",
        "tokenizers>=0.21",
        "tqdm>=4.66",
    ],
    extras_require={
        # TensorFlow 2.22 does not import beside NumPy 2.6.
        "tfds": [
            "tensorflow-cpu; platform_machine == 'x86_64'",
            "tensorflow; platform_machine != 'x86_64'",
            "importlib_resources",
            "numpy<2.6",
        ],
        "gcs": ["gcsfs", "google-cloud-storage"],
        "torch": ["torch"],
        "peers": ["scikit-activeml", "timm", "torch", "transformers"],
        "dev": [
            "import-linter",
            "marionette_driver",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
        ],
    },
    entry_points={"console_scripts": ["al_jax = al_jax.cli.main:run"]},
)
