"""The lab's results as pictures, terminal tables and sentences."""
