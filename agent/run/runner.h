#pragma once

/* The life of a kernel's process: map the job, enter the sandbox, call, check, time, report, exit. */
_Noreturn void runner_main(int job_fd, int store_fd);
