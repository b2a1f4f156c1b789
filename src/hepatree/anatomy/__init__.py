"""From masks to anatomy: arrays in, values out. Points are LPS millimetres."""
