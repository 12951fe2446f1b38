"""What is built on the estimators: commands, reports, model files and speech corpora."""
