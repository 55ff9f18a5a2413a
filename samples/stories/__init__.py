"""What the demo does for one sample beyond the usual: `record(demo)`, `present(demo)`, or both."""
