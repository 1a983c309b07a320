# base with Jupyter kernels, numpy, pandas, matplotlib and scikit-learn.
FROM base
USER root
RUN pip install --no-cache-dir ipykernel jupyter-client bash-kernel numpy pandas matplotlib scikit-learn \
    && python -m bash_kernel.install
USER user
# The first plot would otherwise spend seconds on the list of fonts.
RUN python -c "import matplotlib.pyplot"
