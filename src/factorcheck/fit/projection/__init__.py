"""Scores for new samples under a fixed model."""

from factorcheck.fit.projection.api import impute, project, project_model

__all__ = ["impute", "project", "project_model"]
