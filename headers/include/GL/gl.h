/* The OpenGL types that CUDA's interop headers name, so that no graphics SDK is needed. */
#pragma once
typedef unsigned int GLenum;
typedef unsigned int GLuint;
#define GL_VERSION GL_VERSION /* on Arm, cuda_gl_interop.h asks for it */
