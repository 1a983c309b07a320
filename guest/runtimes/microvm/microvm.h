#pragma once

#include "../../init/init.h"

// host_port.c
void serve_host_port(void);

// sockets.c
void reset_outside_connections(void);
