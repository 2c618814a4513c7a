"""The scripts that `zoo lesson` runs. Each measures one difference between the two frameworks."""
