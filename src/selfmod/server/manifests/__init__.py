"""Creating and editing the manifests of served agents."""
