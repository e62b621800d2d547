"""The experiments behind the docs' tables. Each runs as `python -m skydew.models.studies.NAME`, and resumes."""
