/* An interpreter of a version that the library does not know. */
const char *Py_GetVersion(void);
void *PyGILState_GetThisThreadState(void);
int Py_IsInitialized(void);
int PyCode_Addr2Line(void);

const char *Py_GetVersion(void)
{
    return "3.90.1 (main)";
}

/* Following this would crash. */
void *PyGILState_GetThisThreadState(void)
{
    return (void *)8;
}

int Py_IsInitialized(void)
{
    return 1;
}

int PyCode_Addr2Line(void)
{
    return 1;
}
