"""What people look at: recordings, videos, plots and pages."""
