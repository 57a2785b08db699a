"""The compiled products that networks use on a CPU."""
