/* Stands in for libcuda.so.1, of which Weir asks only whether it starts. */
int cuInit(unsigned flags);

int cuInit(unsigned flags)
{
    return (int)flags;
}
