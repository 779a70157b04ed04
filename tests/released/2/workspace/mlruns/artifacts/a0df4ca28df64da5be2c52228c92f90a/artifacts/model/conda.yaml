channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=26.3.1
- pip:
  - mlflow
name: mlflow-env
