"""What the loop decides for every method: its budget, and which team it keeps."""
