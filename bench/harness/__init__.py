"""What all suites share: checking, timing, results and reports. It knows no kind of kernel."""
