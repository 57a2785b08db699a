"""What all gradient learners share."""
