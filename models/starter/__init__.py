"""The starter model that ships in the package, and what builds it."""
