// The entry point of the `kdsl` command.
#include <signal.h>

#include "driver/driver.h"

int main(int argc, char **argv) {
    // A write past the limit on file sizes then fails as one to a full disk does.
    (void)signal(SIGXFSZ, SIG_IGN);
    return (int)driver_main(argc, argv);
}
