"""Open-loop load with Locust, the latency gate, and benchmarks."""
