"""What does this exposure do? The steps, results and outline of ``ExposureStudy``."""
