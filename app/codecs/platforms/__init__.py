"""The bodies that SageMaker, MLflow and Vertex AI send to `/invocations`, and their responses."""
