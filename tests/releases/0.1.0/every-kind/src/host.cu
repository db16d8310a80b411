#include <sys/utsname.h>

__global__ void host()
{
}
