/* The native method of Oracle.java, which calls back into Java. */
#include <jni.h>

static __attribute__((noinline)) void call_back(JNIEnv *java, jobject callback)
{
    jclass class = (*java)->GetObjectClass(java, callback);
    (*java)->CallVoidMethod(java, callback, (*java)->GetMethodID(java, class, "run", "()V"));
    __asm__ volatile("");
}

JNIEXPORT void JNICALL Java_Oracle_throughC(JNIEnv *java, jclass class, jobject callback)
{
    (void)class;
    call_back(java, callback);
    __asm__ volatile("");
}
