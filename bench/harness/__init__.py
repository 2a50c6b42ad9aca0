"""What every benchmark needs: workers, the machines that they run on, tables and folders."""
