"""A planar chaser that must dock with a spinning target."""
